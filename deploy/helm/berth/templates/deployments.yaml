{{- $any := ternary "[::]" "0.0.0.0" .Values.ipv6 }}
{{- range $service := list "allocator" "prober" "bootstrapper" }}
{{- $own := get $.Values $service }}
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
      # Berth reaches every cluster, its own too, by a registered kubeconfig.
      automountServiceAccountToken: false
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
            - {name: BERTH_DATABASE_URL_FILE, value: /etc/berth/storage/database-url}
            - {name: BERTH_REDIS_URL_FILE, value: /etc/berth/storage/redis-url}
            - {name: BERTH_KEYS_FILE, value: /etc/berth/storage/keys}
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
            - {name: storage, mountPath: /etc/berth/storage, readOnly: true}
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
        - name: storage
          secret:
            secretName: {{ required "storageSecret must name a Secret" $.Values.storageSecret | quote }}
            defaultMode: 0440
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
