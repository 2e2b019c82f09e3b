{{- define "fsmcp.name" -}}
{{ .Values.nameOverride | default .Chart.Name }}
{{- end }}

{{/* Helm's usual rule. ARK's chart follows it too, so an upgrade from that chart finds its claim. */}}
{{- define "fsmcp.fullname" -}}
{{- $name := include "fsmcp.name" . }}
{{- $usual := contains $name .Release.Name | ternary .Release.Name (print .Release.Name "-" $name) }}
{{- .Values.fullnameOverride | default $usual | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "fsmcp.selector" -}}
app.kubernetes.io/name: {{ include "fsmcp.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: mcp-server
{{- end }}

{{- define "fsmcp.labels" -}}
{{ include "fsmcp.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ print .Chart.Name "-" .Chart.Version | replace "+" "_" }}
{{- end }}

{{/* Not the server's labels, so that neither the Service nor `kubectl logs -l` picks the test's pod. */}}
{{- define "fsmcp.testLabels" -}}
app.kubernetes.io/name: {{ include "fsmcp.name" . }}-test
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "fsmcp.image" -}}
{{ .Values.image.repository }}:{{ include "fsmcp.text" .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "fsmcp.serviceAccount" -}}
{{ .Values.serviceAccount.name | default (.Values.serviceAccount.create | ternary (include "fsmcp.fullname" .) "default") }}
{{- end }}

{{- define "fsmcp.claim" -}}
{{ .Values.persistence.existingClaim | default (print (include "fsmcp.fullname" .) "-data") }}
{{- end }}

{{/* A value as the server reads it. Numbers go through JSON, since a template would print 1000000 as 1e+06. */}}
{{- define "fsmcp.text" -}}
{{- if kindIs "string" . }}{{ . }}
{{- else if kindIs "slice" . }}{{ join "," . }}
{{- else if not (kindIs "invalid" .) }}{{ toJson . }}
{{- end }}
{{- end }}

{{/* Not empty if there can be more than one replica. */}}
{{- define "fsmcp.several" -}}
{{- if or .Values.autoscaling.enabled (gt (int .Values.replicaCount) 1) }}true{{ end }}
{{- end }}

{{/* Not empty if an old and a new pod may run side by side. */}}
{{- define "fsmcp.rolling" -}}
{{- $volume := .Values.persistence }}
{{- if and .Values.sessionStore.existingSecret $volume.enabled (eq $volume.accessMode "ReadWriteMany") }}true{{ end }}
{{- end }}

{{/* Every setting that has a value, as JSON with strings for values, and with those that the chart itself relies on. */}}
{{- define "fsmcp.settings" -}}
{{- $settings := dict "HOST" "0.0.0.0" "PORT" "8080" "BASE_DATA_DIR" "/data" "TOOL_TIMEOUT_SECONDS" "60" }}
{{- $_ := set $settings "SHUTDOWN_DELAY_SECONDS" (empty (include "fsmcp.rolling" .) | ternary "0" "5") }}
{{- range $name, $value := .Values.env }}
{{- with include "fsmcp.text" $value }}{{ $_ := set $settings $name . }}{{ end }}
{{- end }}
{{- if .Values.auth.tokensFile.existingSecret }}
{{- $_ := set $settings "AUTH_TOKENS_FILE" "/etc/fsmcp/tokens.json" }}
{{- end }}
{{- toJson $settings }}
{{- end }}

{{- define "fsmcp.mountPath" -}}
{{- $base := (include "fsmcp.settings" . | fromJson).BASE_DATA_DIR | clean }}
{{- hasPrefix "/data/" $base | ternary "/data" $base }}
{{- end }}

{{/* The token's Secret and its keys, as JSON. */}}
{{- define "fsmcp.tokenSecret" -}}
{{- with .Values.auth.token }}
{{- if .existingSecret }}
{{- dict "name" .existingSecret "tokenKey" .tokenKey "headerKey" .headerKey | toJson }}
{{- else }}
{{- dict "name" (print (include "fsmcp.fullname" $) "-token") "tokenKey" "token" "headerKey" "authorization" | toJson }}
{{- end }}
{{- end }}
{{- end }}

{{/* The token that the cluster has, or else a new one. It is remembered, so that every template sees the same. */}}
{{- define "fsmcp.token" -}}
{{- if not (hasKey .Values "_token") }}
{{- $secret := lookup "v1" "Secret" .Release.Namespace (include "fsmcp.tokenSecret" . | fromJson).name }}
{{- $_ := set .Values "_token" (dig "data" "token" "" $secret | b64dec | trim | default (randAlphaNum 48)) }}
{{- end }}
{{- get .Values "_token" }}
{{- end }}

{{- define "fsmcp.tokenVariable" -}}
{{- $secret := include "fsmcp.tokenSecret" . | fromJson -}}
- name: AUTH_TOKEN
  valueFrom:
    secretKeyRef:
      name: {{ $secret.name | quote }}
      key: {{ $secret.tokenKey | quote }}
{{- end }}

{{/* Not empty if the values give the MCPServer an Authorization header. */}}
{{- define "fsmcp.ownAuthorization" -}}
{{- range .Values.mcpServer.headers }}{{ if eq (lower .name) "authorization" }}true{{ end }}{{ end }}
{{- end }}
