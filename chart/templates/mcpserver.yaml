{{- if .Values.mcpServer.enabled -}}
{{- $seconds := addf (include "fsmcp.settings" . | fromJson).TOOL_TIMEOUT_SECONDS 10 | ceil | int }}
{{- $sendsToken := and .Values.auth.token.enabled (not (include "fsmcp.ownAuthorization" .)) -}}
apiVersion: ark.mckinsey.com/v1alpha1
kind: MCPServer
metadata:
  name: {{ include "fsmcp.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "fsmcp.labels" . | nindent 4 }}
spec:
  description: {{ quote .Values.mcpServer.description }}
  transport: http
  pollInterval: {{ .Values.mcpServer.pollInterval }}
  timeout: {{ .Values.mcpServer.timeout | default (print $seconds "s") }}
  address:
    valueFrom:
      serviceRef:
        name: {{ include "fsmcp.name" . }}-server
        port: http
        path: /mcp
  {{- if or $sendsToken .Values.mcpServer.headers }}
  headers:
    {{- if $sendsToken }}
    {{- $secret := include "fsmcp.tokenSecret" . | fromJson }}
    - name: Authorization
      value:
        valueFrom:
          secretKeyRef:
            name: {{ quote $secret.name }}
            key: {{ quote $secret.headerKey }}
    {{- end }}
    {{- with .Values.mcpServer.headers }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  {{- end }}
{{- end }}
