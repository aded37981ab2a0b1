# Needs the two secrets and the images that docs/reference/deployment.md describes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [replicas.yaml, learner.yaml, redis.yaml]
images: # add newName with your registry
  - {name: cohortd, newTag: 0.2.0}
  - {name: cohortd-learner, newTag: 0.2.0}
