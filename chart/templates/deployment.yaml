{{- include "fsmcp.checks" . }}
{{- $settings := include "fsmcp.settings" . | fromJson }}
{{- $serverSide := not (or .Values.clientSideApply (hasPrefix "v3." .Capabilities.HelmVersion.Version)) }}
{{- $annotations := deepCopy (.Values.podAnnotations | default dict) }}
{{- if and .Values.auth.token.enabled (not .Values.auth.token.existingSecret) }}
{{- /* The server reads its token once, so a new one must bring new pods. */}}
{{- $_ := set $annotations "checksum/token" (include "fsmcp.token" . | sha256sum) }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "fsmcp.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "fsmcp.labels" . | nindent 4 }}
  {{- with include "fsmcp.inherited" . | fromJson }}
  annotations:
    fsmcp/inherited: {{ toJson . | quote }}
  {{- end }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ int .Values.replicaCount }}
  {{- end }}
  strategy:
    {{- if include "fsmcp.rolling" . }}
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 25%
    {{- else if and $serverSide (include "fsmcp.arkDeployment" . | fromJson) }}
    # Server-side apply can remove only the fields that it set, and Recreate needs these gone. This is the nearest
    # thing: ARK's pod is told to stop first. The next upgrade changes it to Recreate.
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 100%
      maxSurge: 0
    {{- else }}
    # The old pod must let go of the session file and the volume before the new one starts.
    type: Recreate
    {{- end }}
  selector:
    matchLabels: {{- include "fsmcp.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "fsmcp.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with $annotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "fsmcp.serviceAccount" . }}
      automountServiceAccountToken: false
      # A Service's variables (NAME_PORT and so on) could pass for settings.
      enableServiceLinks: false
      # The delay, then the longest call and the server's 5 seconds on top, then 10 to save the sessions.
      terminationGracePeriodSeconds: {{ addf $settings.SHUTDOWN_DELAY_SECONDS $settings.TOOL_TIMEOUT_SECONDS 15 | ceil | int }}
      securityContext: {{- include "fsmcp.podSecurityContext" . | nindent 8 }}
      {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if and (include "fsmcp.several" .) (not .Values.topologySpreadConstraints) }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "fsmcp.selector" . | nindent 14 }}
      {{- end }}
      containers:
        - name: {{ .Chart.Name }}
          image: {{ include "fsmcp.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
          # So that `kubectl describe pod` shows the line that names a bad setting.
          terminationMessagePolicy: FallbackToLogsOnError
          ports:
            - name: http
              containerPort: {{ $settings.PORT }}
          env:
            {{- range $name, $value := $settings }}
            - name: {{ $name }}
              value: {{ quote $value }}
            {{- end }}
            {{- if .Values.auth.token.enabled }}
            {{- include "fsmcp.tokenVariable" . | nindent 12 }}
            {{- end }}
            {{- with .Values.sessionStore.existingSecret }}
            - name: SESSION_STORE_URL
              valueFrom:
                secretKeyRef:
                  name: {{ quote . }}
                  key: {{ quote $.Values.sessionStore.key }}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- range $probe, $path := dict "startupProbe" "/health" "livenessProbe" "/health" "readinessProbe" "/ready" }}
          {{ $probe }}:
            httpGet:
              path: {{ $path }}
              port: http
            {{- with get $.Values $probe }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- end }}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            - name: data
              mountPath: {{ include "fsmcp.mountPath" . | quote }}
            - name: tmp
              mountPath: /tmp
            {{- if .Values.auth.tokensFile.existingSecret }}
            # The whole folder: a subPath mount would never see a change to the Secret.
            - name: tokens
              mountPath: {{ dir $settings.AUTH_TOKENS_FILE }}
              readOnly: true
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: data
          {{- if include "fsmcp.claim" . }}
          persistentVolumeClaim:
            claimName: {{ include "fsmcp.claim" . | quote }}
          {{- else }}
          emptyDir: {}
          {{- end }}
        - name: tmp
          emptyDir:
            sizeLimit: 64Mi
        {{- with .Values.auth.tokensFile.existingSecret }}
        - name: tokens
          secret:
            secretName: {{ quote . }}
            items:
              - key: {{ quote $.Values.auth.tokensFile.key }}
                path: {{ base $settings.AUTH_TOKENS_FILE }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
