apiVersion: v1
kind: Namespace
metadata:
  name: ${namespace}
  labels:
    # The shipper reads each node's /var/log.
    pod-security.kubernetes.io/enforce: privileged
---
# Neither server asks for a password, so only this namespace may reach them.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: ${elasticsearchName}
spec:
  podSelector: {}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: ${claim}
spec:
  accessModes: [ReadWriteOnce]
  storageClassName: ${storageClass}
  resources:
    requests:
      storage: ${storage}
---
apiVersion: v1
kind: Service
metadata:
  name: ${elasticsearchName}
spec:
  selector:
    app.kubernetes.io/name: ${elasticsearchName}
  ports:
    - {name: http, port: 9200}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ${elasticsearchName}
spec:
  replicas: 1
  serviceName: ${elasticsearchName}
  selector:
    matchLabels:
      app.kubernetes.io/name: ${elasticsearchName}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: ${elasticsearchName}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: "${runAsUser}", fsGroup: "${runAsUser}"}
      containers:
        - name: elasticsearch
          image: ${elasticsearchImage}
          env:
            - {name: discovery.type, value: single-node}
            - {name: xpack.security.enabled, value: "false"}
            # Memory mapping would need a sysctl on the node.
            - {name: node.store.allow_mmap, value: "false"}
            - {name: INDEX_PREFIX, value: "${indexPrefix}"}
            - {name: RETENTION, value: "${retention}"}
          # The pod is not ready until this has ended, so no index is made without the policy.
          lifecycle:
            postStart:
              exec:
                command:
                  - sh
                  - -ec
                  - |
                    put() {
                      curl --silent --show-error --fail --retry 150 --retry-delay 2 --retry-connrefused \
                        --noproxy '*' --request PUT --header 'Content-Type: application/json' \
                        --data "$2" "http://127.0.0.1:9200/$1"
                    }
                    delete='"delete": {"min_age": "'"$RETENTION"'", "actions": {"delete": {}}}'
                    put _ilm/policy/berth-logs '{"policy": {"phases": {'"${RETENTION:+$delete}"'}}}'
                    put _index_template/berth-logs \
                      '{"index_patterns": ["'"$INDEX_PREFIX"'-*"], "priority": 199,
                        "template": {"settings": {"index.lifecycle.name": "berth-logs", "number_of_replicas": 0}}}'
          ports:
            - {name: http, containerPort: 9200}
          readinessProbe:
            httpGet: {path: "/_cluster/health?local=true", port: http}
            timeoutSeconds: 5
          resources:
            requests:
              cpu: ${elasticsearchCpu}
              memory: ${elasticsearchMemory}
            limits:
              memory: ${elasticsearchMemory}
          volumeMounts:
            - {name: data, mountPath: /usr/share/elasticsearch/data}
      volumes:
        - name: data
          persistentVolumeClaim:
            claimName: ${claim}
---
apiVersion: v1
kind: Service
metadata:
  name: ${kibanaName}
spec:
  selector:
    app.kubernetes.io/name: ${kibanaName}
  ports:
    - {name: http, port: 5601}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ${kibanaName}
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: ${kibanaName}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: ${kibanaName}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: "${runAsUser}"}
      containers:
        - name: kibana
          image: ${kibanaImage}
          env:
            - name: ELASTICSEARCH_HOSTS
              value: http://${elasticsearchName}:9200
          ports:
            - {name: http, containerPort: 5601}
          readinessProbe:
            httpGet: {path: /api/status, port: http}
            timeoutSeconds: 5
          resources:
            requests:
              cpu: ${kibanaCpu}
              memory: ${kibanaMemory}
            limits:
              memory: ${kibanaMemory}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: ${shipperName}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ${shipperName}
rules:
  - {apiGroups: [""], resources: [namespaces, pods], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: ${shipperName}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: ${shipperName}
subjects:
  - kind: ServiceAccount
    name: ${shipperName}
    namespace: ${namespace}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: ${shipperName}
data:
  # Fluent Bit fills in the capitals from its environment, so a changed value restarts its pods.
  fluent-bit.conf: |
    [SERVICE]
        HTTP_Server         On
        HTTP_Port           2020
    [INPUT]
        Name                tail
        Tag                 kube.*
        Path                /var/log/containers/*.log
        Exclude_Path        /var/log/containers/${shipperName}-*.log
        multiline.parser    cri, docker
        DB                  /state/positions.db
        Mem_Buf_Limit       16MB
        Skip_Long_Lines     On
    [FILTER]
        Name                kubernetes
        Match               kube.*
        Annotations         Off
    [OUTPUT]
        Name                es
        Match               kube.*
        Host                ${OUTPUT_HOST}
        Port                9200
        Logstash_Format     On
        Logstash_Prefix     ${INDEX_PREFIX}
        Replace_Dots        On
        Suppress_Type_Name  On
        Retry_Limit         10
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: ${shipperName}
spec:
  # With any less, nodes that are down could use up the allowance and stall an update for ever.
  updateStrategy:
    rollingUpdate: {maxUnavailable: 100%}
  selector:
    matchLabels:
      app.kubernetes.io/name: ${shipperName}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: ${shipperName}
    spec:
      serviceAccountName: ${shipperName}
      tolerations:
        - operator: Exists
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: kubernetes.io/os, operator: NotIn, values: [windows]}
      containers:
        - name: fluent-bit
          image: ${shipperImage}
          env:
            - name: OUTPUT_HOST
              value: ${elasticsearchName}
            - name: INDEX_PREFIX
              value: ${indexPrefix}
          ports:
            - {name: http, containerPort: 2020}
          readinessProbe:
            httpGet: {path: /, port: http}
          resources:
            requests:
              cpu: ${shipperCpu}
              memory: ${shipperMemory}
            limits:
              memory: ${shipperMemory}
          volumeMounts:
            - {name: config, mountPath: /fluent-bit/etc, readOnly: true}
            - {name: logs, mountPath: /var/log, readOnly: true}
            - {name: state, mountPath: /state}
      volumes:
        - name: config
          configMap:
            name: ${shipperName}
        - name: logs
          hostPath: {path: /var/log}
        - name: state
          emptyDir: {}
