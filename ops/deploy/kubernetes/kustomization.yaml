# kubectl apply -k ops/deploy/kubernetes. docs/deployment.md says what to change first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: runfleet
resources:
  - namespace.yaml
  - worker.yaml
  - scaling.yaml # Needs KEDA.
images:
  - {name: runfleet, newName: registry.example/runfleet, newTag: 0.1.0}
# The map's name holds a hash, so a change of the settings replaces the pods. To reload them by
# SIGHUP instead, set this to true.
generatorOptions: {disableNameSuffixHash: false}
configMapGenerator:
  - {name: runfleet-settings, files: [runfleet.yaml]}
