{{- /* ARK's chart makes its account whatever the values say, so the pod would be left without one. */}}
{{- $inherited := (include "fsmcp.inherited" . | fromJson).serviceAccount | default "" }}
{{- if or .Values.serviceAccount.create (eq $inherited (include "fsmcp.serviceAccount" .)) -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "fsmcp.serviceAccount" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "fsmcp.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
automountServiceAccountToken: false
{{- end }}
