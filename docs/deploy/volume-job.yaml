# Gives the panel's files, which are root's, to the user of the other pods. See docs/kubernetes.md.
apiVersion: batch/v1
kind: Job
metadata:
  name: cronledger-volume
spec:
  backoffLimit: 1
  ttlSecondsAfterFinished: 3600
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsUser: 0
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: hand-over
          image: cronledger:latest # your registry's
          args: [hand-over, "1000:1000"]
          resources:
            requests: { cpu: 100m, memory: 32Mi }
            limits: { memory: 128Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL], add: [CHOWN, DAC_OVERRIDE] }
          volumeMounts:
            - { name: panel, mountPath: /ql/data }
      volumes:
        - { name: panel, persistentVolumeClaim: { claimName: panel-data } }
