apiVersion: apps/v1
kind: Deployment
metadata:
  name: distscore-worker
spec:
  replicas: 4
  selector:
    matchLabels: {app: distscore, role: worker}
  template:
    metadata:
      labels: {app: distscore, role: worker}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: distscore:0.2.0
          args: [cluster, worker, /config/cluster.toml]
          envFrom:
            - secretRef: {name: distscore-s3, optional: true}  # AWS_ACCESS_KEY_ID and the like
          resources:
            requests: {cpu: "2", memory: 5Gi}
            limits: {memory: 5Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /config, readOnly: true}
            - {name: certificates, mountPath: /certificates, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: distscore-cluster}}
        - {name: certificates, secret: {secretName: distscore-worker, defaultMode: 0440}}
        - {name: scratch, emptyDir: {}}
