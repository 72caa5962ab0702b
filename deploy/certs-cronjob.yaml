# Optional, for a cluster that kubeadm made: tells Berth each day of the certificates that the API
# does not show. See docs/health.md. Set the image and kubeadm's path below, and then:
#
#   kubectl -n kube-system create configmap berth-certs \
#     --from-literal=BERTH_ADDR=berth.example.com:50051 --from-literal=CLUSTER=eu-1
#   berth token create eu-1-certs --role admin --cluster eu-1 > token
#   kubectl -n kube-system create secret generic berth-certs --from-file=token --from-file=ca.crt
#   kubectl apply -f deploy/certs-cronjob.yaml
#
# Leave out BERTH_CA_FILE and ca.crt if Berth's certificate is from a public authority.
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
          containers:
            - name: import
              # Any image with `berth` and `sh`.
              image: berth.invalid/berth:0.1.0
              # If kubeadm fails, the import refuses its empty output, and so the job fails.
              command:
                - sh
                - -c
                - /host/kubeadm certs check-expiration -o json | berth cluster certs import "$CLUSTER" -f -
              env:
                - name: BERTH_ADDR
                  valueFrom: {configMapKeyRef: {name: berth-certs, key: BERTH_ADDR}}
                - {name: BERTH_TOKEN_FILE, value: /berth/token}
                - {name: BERTH_CA_FILE, value: /berth/ca.crt}
                - name: CLUSTER
                  valueFrom: {configMapKeyRef: {name: berth-certs, key: CLUSTER}}
              resources:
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
                - {name: berth, mountPath: /berth, readOnly: true}
          volumes:
            - name: berth
              secret: {secretName: berth-certs}
            - name: kubeadm
              hostPath: {path: /usr/bin/kubeadm, type: File}
            - name: kubernetes
              hostPath: {path: /etc/kubernetes, type: Directory}
