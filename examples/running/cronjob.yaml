# The image is your own: any with glibc, and the archive of `make package` unpacked as /opt/tidegate.
#   kubectl create configmap shop-pipelines --from-file=pipelines/
#   kubectl create secret generic shop --from-env-file=.env
# The pipelines must name a bucket, since a pod's disk goes with it.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: tidegate-shop
spec:
  schedule: "*/15 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      template:
        spec:
          restartPolicy: Never
          securityContext: {runAsNonRoot: true, runAsUser: 65534}
          containers:
            - name: tidegate
              image: registry.example.com/tidegate:0.1.0
              command: [/opt/tidegate/bin/tidegate, run, --project, /srv/shop, --threads, "2"]
              envFrom:
                - secretRef: {name: shop}
              resources:
                requests: {cpu: "1", memory: 512Mi}
                limits: {memory: 2Gi}
              volumeMounts:
                - {name: pipelines, mountPath: /srv/shop/pipelines}
          volumes:
            - name: pipelines
              configMap: {name: shop-pipelines}
