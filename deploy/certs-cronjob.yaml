# Optional, for a cluster that kubeadm made: tells Berth each day of the certificates that the API
# does not show. See docs/health.md. Set the image and kubeadm's path below, and then:
#
#   berth token create certs-eu-1 --role admin --cluster eu-1 >token
#   kubectl -n kube-system create secret generic berth-certs --from-file=token --from-file=ca.crt
#   kubectl -n kube-system create configmap berth-certs \
#     --from-literal=BERTH_ADDR=https://berth.example.com:50051 --from-literal=CLUSTER=eu-1
#   kubectl apply -f deploy/certs-cronjob.yaml
apiVersion: batch/v1
kind: CronJob
metadata:
  name: berth-certs
  namespace: kube-system
spec:
  schedule: "17 4 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      activeDeadlineSeconds: 600
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          nodeSelector:
            node-role.kubernetes.io/control-plane: ""
          tolerations:
            - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
          initContainers:
            - name: kubeadm
              image: busybox:1.37
              command: [sh, -c, /host/kubeadm certs check-expiration -o json >/found/certs.json]
              resources: &resources
                requests: {cpu: 10m, memory: 64Mi}
                limits: {memory: 256Mi}
              securityContext:
                # Only root may read the files.
                runAsUser: 0
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
                seccompProfile: {type: RuntimeDefault}
              volumeMounts:
                - {name: kubeadm, mountPath: /host/kubeadm, readOnly: true}
                - {name: kubernetes, mountPath: /etc/kubernetes, readOnly: true}
                - {name: found, mountPath: /found}
          containers:
            - name: import
              # Built from deploy/Dockerfile.
              image: berth.invalid/berth:0.2.0
              command: [berth, cluster, certs, import, $(CLUSTER), -f, /found/certs.json]
              envFrom:
                - configMapRef: {name: berth-certs}
              env:
                - {name: BERTH_TOKEN_FILE, value: /access/token}
                - {name: BERTH_CA_FILE, value: /access/ca.crt}
              resources: *resources
              securityContext:
                runAsNonRoot: true
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
                seccompProfile: {type: RuntimeDefault}
              volumeMounts:
                - {name: found, mountPath: /found, readOnly: true}
                - {name: access, mountPath: /access, readOnly: true}
          volumes:
            - name: kubeadm
              hostPath: {path: /usr/bin/kubeadm, type: File}
            - name: kubernetes
              hostPath: {path: /etc/kubernetes, type: Directory}
            - name: found
              emptyDir: {}
            - name: access
              secret: {secretName: berth-certs}
