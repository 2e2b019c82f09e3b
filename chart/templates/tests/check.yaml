apiVersion: v1
kind: Pod
metadata:
  name: {{ include "fsmcp.fullname" . }}-test
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "fsmcp.testLabels" . | nindent 4 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  restartPolicy: Never
  serviceAccountName: {{ include "fsmcp.serviceAccount" . }}
  automountServiceAccountToken: false
  enableServiceLinks: false
  securityContext: {{- include "fsmcp.podSecurityContext" . | nindent 4 }}
  {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" }}
  {{- with get $.Values $key }}
  {{- dict $key . | toYaml | nindent 2 }}
  {{- end }}
  {{- end }}
  containers:
    - name: check
      image: {{ include "fsmcp.image" . | quote }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      securityContext: {{- toYaml .Values.securityContext | nindent 8 }}
      resources:
        requests: {cpu: 50m, memory: 64Mi}
        limits: {cpu: 500m, memory: 128Mi}
      env:
        - name: URL
          value: http://{{ include "fsmcp.name" . }}-server:{{ int .Values.service.port }}
        - name: ALLOW_ANONYMOUS
          value: {{ (include "fsmcp.settings" . | fromJson).ALLOW_ANONYMOUS | default "false" | quote }}
        {{- if .Values.auth.token.enabled }}
        {{- include "fsmcp.tokenVariable" . | nindent 8 }}
        {{- end }}
      command:
        - python
        - -c
        - | {{- .Files.Get "files/check.py" | trim | nindent 10 }}
