{{- if .Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "fsmcp.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "fsmcp.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "fsmcp.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: http
      from:
        # Always there, which also keeps the list from being empty. An empty one would let everyone in.
        - podSelector:
            matchLabels: {{- include "fsmcp.testLabels" . | nindent 14 }}
        {{- with .Values.networkPolicy.from }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
