# In this folder:
#   distscore cluster certificates certificates
#   kubectl apply -k .
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [kubernetes/scheduler.yaml, kubernetes/workers.yaml, kubernetes/driver.yaml, kubernetes/network.yaml]
images:
  - {name: distscore, newName: registry.example.org/distscore}
configMapGenerator:
  - {name: distscore-cluster, files: [cluster.toml]}
  - {name: distscore-job, files: [cluster.toml, job.toml]}
secretGenerator:
  - {name: distscore-scheduler, files: [certificates/ca.pem, certificates/scheduler.pem, certificates/scheduler.key]}
  - {name: distscore-worker, files: [certificates/ca.pem, certificates/worker.pem, certificates/worker.key]}
  - {name: distscore-client, files: [certificates/ca.pem, certificates/client.pem, certificates/client.key]}
