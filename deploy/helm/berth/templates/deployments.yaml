{{- $any := ternary "[::]" "0.0.0.0" .Values.ipv6 }}
{{- range $service := include "berth.services" . | splitList " " }}
{{- $isOperator := eq $service "operator" }}
{{- $own := ternary (include "berth.operator" $ | fromYaml) (get $.Values $service) $isOperator }}
{{- $trustsOwnCa := and $isOperator $.Values.tls.secret $own.caKey }}
{{- $isAllocator := eq $service "allocator" }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "berth.name" $ }}-{{ $service }}
  labels:
    {{- include "berth.labels" $ | nindent 4 }}
    app.kubernetes.io/component: {{ $service }}
spec:
  replicas: {{ $own.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "berth.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $service }}
  template:
    metadata:
      labels:
        {{- include "berth.labels" $ | nindent 8 }}
        app.kubernetes.io/component: {{ $service }}
      annotations: {{- toYaml $.Values.podAnnotations | nindent 8 }}
    spec:
      {{- if $isOperator }}
      serviceAccountName: {{ include "berth.name" $ }}-operator
      {{- else }}
      # Berth reaches every cluster, its own too, by a registered kubeconfig.
      automountServiceAccountToken: false
      {{- end }}
      # Links would set variables that start with BERTH_.
      enableServiceLinks: false
      imagePullSecrets: {{- toYaml $.Values.image.pullSecrets | nindent 8 }}
      nodeSelector: {{- toYaml $.Values.nodeSelector | nindent 8 }}
      tolerations: {{- toYaml $.Values.tolerations | nindent 8 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "berth.selector" $ | nindent 14 }}
              app.kubernetes.io/component: {{ $service }}
      securityContext: {{- include "berth.podSecurityContext" $ | nindent 8 }}
      containers:
        - name: {{ $service }}
          image: {{ printf "%s:%s" $.Values.image.repository (toString ($.Values.image.tag | default $.Chart.AppVersion)) | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          command: [berth-{{ $service }}]
          env:
            {{- if $isOperator }}
            - {name: BERTH_ADDR, value: "{{ ternary "https" "http" (not (empty $.Values.tls.secret)) }}://{{ include "berth.name" $ }}.{{ $.Release.Namespace }}.svc:{{ $.Values.service.port }}"}
            - {name: BERTH_TOKEN_FILE, value: /etc/berth/operator/token}
            - {name: BERTH_TRUSTED_NAMESPACES, value: {{ join "," $own.trustedNamespaces | quote }}}
            {{- with $own.formerHub }}
            - {name: BERTH_FORMER_HUB, value: {{ quote . }}}
            {{- end }}
            {{- with $own.tlsServerName }}
            - {name: BERTH_TLS_SERVER_NAME, value: {{ quote . }}}
            {{- end }}
            {{- if $trustsOwnCa }}
            - {name: BERTH_CA_FILE, value: /etc/berth/ca/ca.crt}
            {{- end }}
            {{- if $.Values.tls.requireClientCertificate }}
            - {name: BERTH_CLIENT_CERT_FILE, value: /etc/berth/operator/tls.crt}
            - {name: BERTH_CLIENT_KEY_FILE, value: /etc/berth/operator/tls.key}
            {{- end }}
            {{- else }}
            - {name: BERTH_DATABASE_URL_FILE, value: /etc/berth/storage/database-url}
            - {name: BERTH_REDIS_URL_FILE, value: /etc/berth/storage/redis-url}
            - {name: BERTH_KEYS_FILE, value: /etc/berth/storage/keys}
            {{- end }}
            - {name: BERTH_HTTP_LISTEN, value: "{{ $any }}:9464"}
            {{- if not (hasKey $.Values.env "BERTH_LOG_FORMAT") }}
            - {name: BERTH_LOG_FORMAT, value: json}
            {{- end }}
            {{- if $isAllocator }}
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            - {name: BERTH_LISTEN, value: "{{ $any }}:50051"}
            - {name: BERTH_ADVERTISE, value: "{{ ternary "[$(POD_IP)]" "$(POD_IP)" $.Values.ipv6 }}:50051"}
            - {name: BERTH_AUTH, value: required}
            {{- if $.Values.tls.secret }}
            - {name: BERTH_TLS_CERT_FILE, value: /etc/berth/tls/tls.crt}
            - {name: BERTH_TLS_KEY_FILE, value: /etc/berth/tls/tls.key}
            {{- end }}
            {{- if or $.Values.tls.clientCertificates $.Values.tls.requireClientCertificate }}
            - {name: BERTH_TLS_CLIENT_CA_FILE, value: /etc/berth/tls/ca.crt}
            - {name: BERTH_TLS_REQUIRE_CLIENT_CERT, value: {{ $.Values.tls.requireClientCertificate | quote }}}
            {{- end }}
            {{- if $.Values.profilesConfigMap }}
            - {name: BERTH_PROFILES_DIR, value: /etc/berth/profiles}
            {{- end }}
            {{- if $.Values.kindsConfigMap }}
            - {name: BERTH_KINDS_DIR, value: /etc/berth/kinds}
            {{- end }}
            {{- end }}
            {{- range $name, $value := $.Values.env }}
            - {name: {{ $name | quote }}, value: {{ $value | quote }}}
            {{- end }}
          ports:
            - {name: http, containerPort: 9464}
            {{- if $isAllocator }}
            - {name: grpc, containerPort: 50051}
            {{- end }}
          # Migrations run before the port answers.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
          resources: {{- toYaml $own.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            {{- if $isOperator }}
            - {name: operator, mountPath: /etc/berth/operator, readOnly: true}
            {{- else }}
            - {name: storage, mountPath: /etc/berth/storage, readOnly: true}
            {{- end }}
            {{- if $trustsOwnCa }}
            - {name: ca, mountPath: /etc/berth/ca, readOnly: true}
            {{- end }}
            {{- if and $isAllocator $.Values.tls.secret }}
            - {name: tls, mountPath: /etc/berth/tls, readOnly: true}
            {{- end }}
            {{- if and $isAllocator $.Values.profilesConfigMap }}
            - {name: profiles, mountPath: /etc/berth/profiles, readOnly: true}
            {{- end }}
            {{- if and $isAllocator $.Values.addonsConfigMap }}
            {{- $_ := required "addonsConfigMap needs a profilesConfigMap" $.Values.profilesConfigMap }}
            - {name: addons, mountPath: /etc/berth/profiles/addons, readOnly: true}
            {{- end }}
            {{- if and $isAllocator $.Values.kindsConfigMap }}
            - {name: kinds, mountPath: /etc/berth/kinds, readOnly: true}
            {{- end }}
      volumes:
        {{- if $isOperator }}
        - name: operator
          secret:
            secretName: {{ required "operator.tokenSecret must name a Secret" $own.tokenSecret | quote }}
            defaultMode: 0440
        {{- else }}
        - name: storage
          secret:
            secretName: {{ required "storageSecret must name a Secret" $.Values.storageSecret | quote }}
            defaultMode: 0440
        {{- end }}
        {{- if $trustsOwnCa }}
        - name: ca
          secret:
            secretName: {{ $.Values.tls.secret | quote }}
            items: [{key: {{ quote $own.caKey }}, path: ca.crt}]
        {{- end }}
        {{- if and $isAllocator $.Values.tls.secret }}
        - name: tls
          secret:
            secretName: {{ $.Values.tls.secret | quote }}
            defaultMode: 0440
        {{- end }}
        {{- if and $isAllocator $.Values.profilesConfigMap }}
        - name: profiles
          configMap:
            name: {{ $.Values.profilesConfigMap | quote }}
        {{- end }}
        {{- if and $isAllocator $.Values.addonsConfigMap }}
        - name: addons
          configMap:
            name: {{ $.Values.addonsConfigMap | quote }}
        {{- end }}
        {{- if and $isAllocator $.Values.kindsConfigMap }}
        - name: kinds
          configMap:
            name: {{ $.Values.kindsConfigMap | quote }}
        {{- end }}
{{- end }}
