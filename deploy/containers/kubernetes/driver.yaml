# The driver. Each pod that replaces another resumes the job.
apiVersion: batch/v1
kind: Job
metadata:
  name: distscore-driver
spec:
  backoffLimit: 20
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
      - action: FailJob  # after bad input or a cancel
        onExitCodes: {operator: In, values: [2, 130]}
  template:
    metadata:
      labels: {app: distscore, role: driver}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: driver
          image: distscore:0.2.0
          args: [run, /config/job.toml, --cluster, /config/cluster.toml]
          envFrom:
            - secretRef: {name: distscore-s3, optional: true}  # AWS_ACCESS_KEY_ID and the like
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /config, readOnly: true}
            - {name: certificates, mountPath: /certificates, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: distscore-job}}
        - {name: certificates, secret: {secretName: distscore-client, defaultMode: 0440}}
        - {name: scratch, emptyDir: {}}
