{{- define "fsmcp.name" -}}
{{ .Values.nameOverride | default (include "fsmcp.inherited" . | fromJson).name | default .Chart.Name }}
{{- end }}

{{/* Takes a release's name and a chart's. This is Helm's usual rule, which ARK's charts follow too. */}}
{{- define "fsmcp.usualFullname" -}}
{{- contains (last .) (first .) | ternary (first .) (join "-" .) | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "fsmcp.fullname" -}}
{{- $name := include "fsmcp.name" . }}
{{- $inherited := include "fsmcp.inherited" . | fromJson }}
{{- $usual := include "fsmcp.usualFullname" (list .Release.Name $name) }}
{{- /* The name is in the Deployment's selector, which cannot change. So a new name needs a new Deployment. */}}
{{- if eq $name (toString $inherited.name) }}
{{- $usual = $inherited.fullname }}
{{- end }}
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
{{- $usual := .Values.serviceAccount.create | ternary (include "fsmcp.fullname" .) "default" }}
{{- .Values.serviceAccount.name | default (include "fsmcp.inherited" . | fromJson).serviceAccount | default $usual }}
{{- end }}

{{- define "fsmcp.podSecurityContext" -}}
{{- $context := deepCopy (.Values.podSecurityContext | default dict) }}
{{- $inherited := include "fsmcp.inherited" . | fromJson }}
{{- if not $context }}
  {{- $context = dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
{{- end }}
{{- /* ARK's chart reads 0 as no value. */}}
{{- if and $inherited $context.runAsNonRoot (not $context.runAsUser) }}
  {{- $_ := unset $context "runAsUser" }}
{{- end }}
{{- /* Another user may have added files since the volume was last walked, and its root would not show that. */}}
{{- if or (kindIs "invalid" $context.fsGroup) (include "fsmcp.arkDeployment" . | fromJson) }}
  {{- $_ := set $context "fsGroupChangePolicy" "Always" }}
{{- end }}
{{- range $key := list "runAsUser" "runAsGroup" "fsGroup" }}
  {{- $null := kindIs "invalid" (index $context $key) }}
  {{- if or $null (eq (toString (get $context $key)) "auto") }}
    {{- $_ := set $context $key (dig "ids" $key 1000 $inherited) }}
    {{- /* OpenShift assigns the ids itself, and by default refuses any others. */}}
    {{- if and (include "fsmcp.openShift" $) (or $null $inherited) (not (dig "ids" $key "" $inherited)) }}
      {{- $_ := unset $context $key }}
    {{- end }}
  {{- end }}
{{- end }}
{{- toYaml $context }}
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
{{- $shared := and (include "fsmcp.claim" .) (eq .Values.persistence.accessMode "ReadWriteMany") }}
{{- if and .Values.sessionStore.existingSecret $shared }}true{{ end }}
{{- end }}

{{/* Every setting that has a value, as JSON with strings for values, and with those that the chart itself relies on. */}}
{{- define "fsmcp.settings" -}}
{{- $settings := dict "HOST" "0.0.0.0" "PORT" "8080" "BASE_DATA_DIR" "/data" "TOOL_TIMEOUT_SECONDS" "60" }}
{{- $_ := set $settings "SHUTDOWN_DELAY_SECONDS" (empty (include "fsmcp.rolling" .) | ternary "0" "5") }}
{{- range $name, $value := .Values.env }}
{{- with include "fsmcp.text" $value }}{{ $_ := set $settings $name . }}{{ end }}
{{- end }}
{{- $base := clean $settings.BASE_DATA_DIR }}
{{- /*
On someone else's claim, another program may serve the base, so the server's own state goes beside it. The names start
with a dot, which no bucket's does, and hold the base, so that releases with different bases share nothing.
*/}}
{{- if and (hasPrefix "/data/" $base) (include "fsmcp.claim" .) (not (include "fsmcp.ownsClaim" .)) }}
{{- $folder := trimPrefix "/data/" $base | urlquery }}
{{- $beside := dict "STATE_DIR" (print "/data/.fsmcp-" $folder) "SESSION_FILE" (print "/data/.sessions-" $folder "/sessions.json") }}
{{- $settings = merge $settings $beside }}
{{- end }}
{{- $sessionFile := (include "fsmcp.inherited" . | fromJson).sessionFile | default "" }}
{{- if and (hasPrefix "/data/" (print $base "/")) (hasPrefix "/data/" (clean $sessionFile)) }}
{{- $settings = merge $settings (dict "SESSION_FILE" $sessionFile) }}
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

{{- define "fsmcp.ownSecret" -}}
{{ include "fsmcp.fullname" . }}-token
{{- end }}

{{/* The token's Secret and its keys, as JSON. */}}
{{- define "fsmcp.tokenSecret" -}}
{{- with .Values.auth.token }}
{{- if .existingSecret }}
{{- dict "name" .existingSecret "tokenKey" .tokenKey "headerKey" .headerKey | toJson }}
{{- else }}
{{- dict "name" (include "fsmcp.ownSecret" $) "tokenKey" "token" "headerKey" "authorization" | toJson }}
{{- end }}
{{- end }}
{{- end }}

{{/* The token that the cluster has, or else a new one. It is remembered, so that every template sees the same. */}}
{{- define "fsmcp.token" -}}
{{- if not (hasKey .Values "_token") }}
{{- $secret := lookup "v1" "Secret" .Release.Namespace (include "fsmcp.ownSecret" .) }}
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
