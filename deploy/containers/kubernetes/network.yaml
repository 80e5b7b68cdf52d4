# TLS already turns strangers away. This keeps them from connecting at all.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: distscore
spec:
  podSelector:
    matchLabels: {app: distscore}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: distscore}
