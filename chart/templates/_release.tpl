{{/*
What this release already has in the cluster. Under `helm template`, and so under Argo CD, all of it is empty.
*/}}

{{/*
As JSON: `connected`, and the release's `claims` and `deployments`. It is remembered, to ask the cluster only once.
*/}}
{{- define "fsmcp.live" -}}
{{- if not (hasKey .Values "_live") }}
  {{- $claims := lookup "v1" "PersistentVolumeClaim" .Release.Namespace "" }}
  {{- $deployments := lookup "apps/v1" "Deployment" .Release.Namespace "" }}
  {{- $live := dict "connected" (not (empty $claims)) }}
  {{- range $key, $items := dict "claims" $claims.items "deployments" $deployments.items }}
    {{- $owned := list }}
    {{- range $items }}
      {{- $ours := eq (dig "annotations" "meta.helm.sh/release-name" "" .metadata) $.Release.Name }}
      {{- /* As a subchart, this chart shares its release with others. */}}
      {{- if contains "/charts/" $.Template.BasePath }}
        {{- $ours = and $ours (include "fsmcp.fromFileServerChart" (list $ .)) }}
      {{- end }}
      {{- if and $ours (not .metadata.deletionTimestamp) }}
        {{- $owned = append $owned . }}
      {{- end }}
    {{- end }}
    {{- $_ := set $live $key $owned }}
  {{- end }}
  {{- $_ := set .Values "_live" (toJson $live) }}
{{- end }}
{{- get .Values "_live" }}
{{- end }}

{{/* A pattern for the label helm.sh/chart of this chart, and of ARK's under either of its names. */}}
{{- define "fsmcp.fileServerCharts" -}}
^({{ .Chart.Name }}|filesystem-mcp-server)-v?[0-9]
{{- end }}

{{/* Takes the root and a resource. Not empty if one of those charts made it. */}}
{{- define "fsmcp.fromFileServerChart" -}}
{{- $chart := dig "labels" "helm.sh/chart" "" (last .).metadata }}
{{- if regexMatch (include "fsmcp.fileServerCharts" (first .)) $chart }}true{{ end }}
{{- end }}

{{/* The Deployment of ARK's server as JSON, if this upgrade replaces one. */}}
{{- define "fsmcp.arkDeployment" -}}
{{- $found := dict }}
{{- range (include "fsmcp.live" . | fromJson).deployments }}
  {{- /* ARK's older chart has the same name as this one, but never sets this field. */}}
  {{- if and (include "fsmcp.fromFileServerChart" (list $ .)) (not (hasKey .spec.template.spec "enableServiceLinks")) }}
    {{- $found = . }}
  {{- end }}
{{- end }}
{{- toJson $found }}
{{- end }}

{{/*
What the release had under ARK's chart, as JSON. These take the place of this chart's defaults.
They are read from ARK's Deployment, and later from an annotation. The claim has it too, since it outlives an uninstall.
*/}}
{{- define "fsmcp.inherited" -}}
{{- if not (hasKey .Values "_inherited") }}
  {{- $inherited := dict }}
  {{- $live := include "fsmcp.live" . | fromJson }}
  {{- range concat $live.claims $live.deployments }}
    {{- with dig "annotations" "fsmcp/inherited" "" .metadata }}
      {{- $inherited = fromJson . }}
    {{- end }}
  {{- end }}
  {{- with include "fsmcp.arkDeployment" . | fromJson }}
    {{- $pod := .spec.template.spec }}
    {{- $inherited = dict "name" (get .spec.selector.matchLabels "app.kubernetes.io/name") "fullname" .metadata.name }}
    {{- $account := lookup "v1" "ServiceAccount" $.Release.Namespace ($pod.serviceAccountName | default "default") }}
    {{- if eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $account) $.Release.Name }}
      {{- $_ := set $inherited "serviceAccount" $account.metadata.name }}
    {{- end }}
    {{- range $pod.volumes }}
      {{- if and (eq .name "data") .persistentVolumeClaim }}
        {{- $_ := set $inherited "claim" .persistentVolumeClaim.claimName }}
      {{- end }}
    {{- end }}
    {{- range (first $pod.containers).env }}
      {{- if and (eq .name "SESSION_FILE") .value }}
        {{- $_ := set $inherited "sessionFile" .value }}
      {{- end }}
    {{- end }}
    {{- $ids := pick ($pod.securityContext | default dict) "runAsUser" "runAsGroup" "fsGroup" }}
    {{- /* The user of ARK's image owns the files. Only as that user can we write them where fsGroup is ignored. */}}
    {{- if not (or $ids.runAsUser (include "fsmcp.openShift" $)) }}
      {{- $ids = merge $ids (dict "runAsUser" 100 "runAsGroup" 101) }}
    {{- end }}
    {{- $_ := set $inherited "ids" $ids }}
  {{- end }}
  {{- $_ := set .Values "_inherited" (toJson $inherited) }}
{{- end }}
{{- get .Values "_inherited" }}
{{- end }}

{{- define "fsmcp.openShift" -}}
{{- if .Capabilities.APIVersions.Has "security.openshift.io/v1" }}true{{ end }}
{{- end }}
