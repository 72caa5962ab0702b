{{- $operator := include "berth.operator" . | fromYaml }}
{{- if $operator.enabled }}
{{- $name := printf "%s-operator" (include "berth.name" .) }}
{{- $role := printf "%s:%s" $name .Release.Namespace }}
{{- if $operator.installCrd }}
---
{{ .Files.Get "files/placements.yaml" }}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  labels: {{- include "berth.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $role }}
  labels: {{- include "berth.labels" . | nindent 4 }}
rules:
  - {apiGroups: [berth.dev], resources: [placements], verbs: [get, list, watch, patch]}
  - {apiGroups: [berth.dev], resources: [placements/status], verbs: [update]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $role }}
  labels: {{- include "berth.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $role | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
{{- /* For others to be bound to. Whoever writes a status can claim clusters unchecked, so neither may. */}}
{{- range $level, $verbs := dict "view" "get, list, watch" "edit" "get, list, watch, create, update, patch, delete" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $role }}:{{ $level }}
  labels:
    {{- include "berth.labels" $ | nindent 4 }}
    {{- if $operator.aggregateRoles }}
    rbac.authorization.k8s.io/aggregate-to-{{ $level }}: "true"
    {{- end }}
rules:
  - {apiGroups: [berth.dev], resources: [placements], verbs: [{{ $verbs }}]}
{{- end }}
{{- end }}
