{{- if and .Values.auth.token.enabled (not .Values.auth.token.existingSecret) -}}
apiVersion: v1
kind: Secret
metadata:
  name: {{ (include "fsmcp.tokenSecret" . | fromJson).name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "fsmcp.labels" . | nindent 4 }}
type: Opaque
data:
  token: {{ include "fsmcp.token" . | b64enc | quote }}
  authorization: {{ print "Bearer " (include "fsmcp.token" .) | b64enc | quote }}
{{- end }}
