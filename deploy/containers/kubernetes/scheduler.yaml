apiVersion: v1
kind: Service
metadata:
  name: distscore-scheduler
spec:
  selector: {app: distscore, role: scheduler}
  ports:
    - {name: tls, port: 8786, targetPort: 8786}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: distscore-scheduler
spec:
  replicas: 1
  strategy: {type: Recreate}  # two behind one service would split the workers
  selector:
    matchLabels: {app: distscore, role: scheduler}
  template:
    metadata:
      labels: {app: distscore, role: scheduler}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: scheduler
          image: distscore:0.2.0
          args: [cluster, scheduler, /config/cluster.toml]
          ports:
            - {name: tls, containerPort: 8786}
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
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
        - {name: certificates, secret: {secretName: distscore-scheduler, defaultMode: 0440}}
        - {name: scratch, emptyDir: {}}
