# A base for an overlay of your own, which sets the image and replaces pgfeed.yaml. See docs/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [server.yaml, apply.yaml]
# The name gets a hash, so a change of the file restarts the servers.
configMapGenerator:
  - name: pgfeed
    files: [pgfeed.yaml]
