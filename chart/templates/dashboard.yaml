{{- if .Values.dashboard.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "fsmcp.fullname" . }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "fsmcp.labels" . | fromYaml) (.Values.dashboard.labels | default dict) | toYaml | nindent 4 }}
data:
  fsmcp.json: | {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
