party: party0
# The same as `lanes` in the cluster file.
lanes: 1
image: mpctensor:0.3.0
# For a private registry, such as [{name: my-registry}].
imagePullSecrets: []
# The port in this party's `listen` address.
port: 7400
serviceType: LoadBalancer
# A ConfigMap with cluster.toml and every certificate.
clusterConfigMap: mpctensor-cluster
# A Secret whose entry `key` is this party's private key.
keySecret: mpctensor-key
storage: 100Gi
# Empty for the cluster's default class.
storageClass: ""
# The party takes its threads and its memory from these limits. Requests default to them.
resources:
  limits:
    cpu: "2"
    memory: 8Gi
