# A sweep on Kubernetes, with KubeRay 1.5.1 or later. Build and push the image of the Dockerfile beside
# this file, fill in IMAGE and BUCKET, and then:
#
#   kubectl create configmap study --from-file=sweep.toml --from-file=circuit.stim
#   kubectl create secret generic storage --from-env-file=aws.env
#   kubectl apply -f rayjob.yaml
#
# Only the head sees the study and the bucket. A retry gets a new cluster and resumes from the bucket.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: qecsweep
spec:
  entrypoint: qecsweep run /study/sweep.toml --out s3://BUCKET/sweep --device gpu
  backoffLimit: 3
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    enableInTreeAutoscaling: true
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"
      template:
        spec:
          containers:
            - name: head
              image: IMAGE
              envFrom:
                - secretRef:
                    name: storage
              resources:
                limits:
                  cpu: "4"
                  memory: 16Gi
              volumeMounts:
                - name: study
                  mountPath: /study
          volumes:
            - name: study
              configMap:
                name: study
    workerGroupSpecs:
      - groupName: gpu
        replicas: 1
        minReplicas: 0
        maxReplicas: 64
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: IMAGE
                resources:
                  limits:
                    cpu: "8"
                    memory: 32Gi
                    nvidia.com/gpu: 1
