party: party0
# The same as `lanes` in the cluster file.
lanes: 1
image: mpctensor:0.2.0
# The port in this party's `listen` address.
port: 7400
serviceType: LoadBalancer
# A ConfigMap with cluster.toml and every certificate.
clusterConfigMap: mpctensor-cluster
# A Secret whose entry `key` is this party's private key.
keySecret: mpctensor-key
storage: 100Gi
resources:
  requests:
    cpu: "2"
    memory: 8Gi
