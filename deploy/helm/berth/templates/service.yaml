apiVersion: v1
kind: Service
metadata:
  name: {{ include "berth.name" . }}
  labels: {{- include "berth.labels" . | nindent 4 }}
  annotations: {{- toYaml .Values.service.annotations | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "berth.selector" . | nindent 4 }}
    app.kubernetes.io/component: allocator
  ports:
    - {name: grpc, port: {{ .Values.service.port }}, targetPort: grpc, appProtocol: {{ if .Values.tls.secret }}tls{{ else }}grpc{{ end }}}
