{{- /*
Under Argo CD the chart cannot see a claim that ARK's chart made, and so cannot keep it from being pruned. This Job looks
before the sync. Argo CD is known by passing the cluster's kinds, which `helm template` alone does not have.
*/}}
{{- $argo := and (not (include "fsmcp.live" . | fromJson).connected) (.Capabilities.APIVersions.Has "batch/v1/Job") }}
{{- if and $argo .Values.persistence.checkBeforeSync }}
{{- $name := print (include "fsmcp.fullname" . | trunc 51 | trimSuffix "-") "-claim-check" }}
{{- $labels := dict "app.kubernetes.io/name" (print (include "fsmcp.name" .) "-check") "app.kubernetes.io/instance" .Release.Name }}
{{- $job := dict "name" $name "namespace" .Release.Namespace "labels" $labels "annotations" (dict "argocd.argoproj.io/hook" "PreSync") }}
{{- $before := merge (deepCopy $job) (dict "annotations" (dict "argocd.argoproj.io/sync-wave" "-1")) -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- toYaml $before | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- toYaml $before | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- toYaml $before | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ .Release.Namespace | quote }}
---
apiVersion: batch/v1
kind: Job
metadata: {{- toYaml $job | nindent 2 }}
spec:
  backoffLimit: 1
  activeDeadlineSeconds: 300
  template:
    metadata:
      labels: {{- toYaml $labels | nindent 8 }}
        # A sidecar would keep the Job from ending.
        sidecar.istio.io/inject: "false"
      annotations:
        linkerd.io/inject: disabled
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $name }}
      securityContext: {{- include "fsmcp.podSecurityContext" . | nindent 8 }}
      {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: check
          image: {{ include "fsmcp.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {cpu: 500m, memory: 128Mi}
          env:
            - name: ACCOUNT
              value: /var/run/secrets/kubernetes.io/serviceaccount
            - name: NAMESPACE
              value: {{ .Release.Namespace | quote }}
            - name: RELEASE
              value: {{ .Release.Name | quote }}
            - name: CHARTS
              value: {{ include "fsmcp.fileServerCharts" . | quote }}
            - name: RENDERED_CLAIM
              value: {{ empty (include "fsmcp.ownsClaim" .) | ternary "" (include "fsmcp.claim" .) | quote }}
          command:
            - python
            - -c
            - | {{- .Files.Get "files/claims.py" | trim | nindent 14 }}
{{- end }}
