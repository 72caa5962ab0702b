{{- define "berth.name" -}}
{{ ternary .Release.Name (printf "%s-berth" .Release.Name) (contains "berth" .Release.Name) | trunc 50 | trimSuffix "-" }}
{{- end }}

{{- define "berth.selector" -}}
app.kubernetes.io/name: berth
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "berth.labels" -}}
{{ include "berth.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- /* The defaults are here, since an upgrade with --reuse-values would not get them from values.yaml. */}}
{{- define "berth.podSecurityContext" -}}
{{- $context := dict "runAsNonRoot" true "runAsUser" 65532 "runAsGroup" 65532 "fsGroup" 65532 }}
{{- $_ := set $context "seccompProfile" (dict "type" "RuntimeDefault") }}
{{- range $field, $value := .Values.podSecurityContext }}
{{- if or (kindIs "invalid" $value) (eq (toString $value) "none") }}
{{- $_ := unset $context $field }}
{{- else }}
{{- $_ := set $context $field $value }}
{{- end }}
{{- end }}
{{- toYaml $context }}
{{- end }}

{{- /* Its defaults are here too, for the same reason. */}}
{{- define "berth.operator" -}}
{{- $resources := dict "requests" (dict "cpu" "50m" "memory" "64Mi") }}
{{- $operator := dict "installCrd" true "tokenSecret" "berth-operator" "caKey" "ca.crt" "replicas" 2 "resources" $resources }}
{{- range $field, $value := .Values.operator }}
{{- $_ := set $operator $field $value }}
{{- end }}
{{- toYaml $operator }}
{{- end }}

{{- define "berth.services" -}}
allocator prober bootstrapper{{ if (include "berth.operator" . | fromYaml).enabled }} operator{{ end }}
{{- end }}
