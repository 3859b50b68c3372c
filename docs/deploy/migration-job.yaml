# Adopts a panel once. See docs/kubernetes.md.
apiVersion: batch/v1
kind: Job
metadata:
  name: cronledger-migration
spec:
  backoffLimit: 3
  activeDeadlineSeconds: 3600 # as long as its login
  ttlSecondsAfterFinished: 86400
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000 # volume-job.yaml gives it the files
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: adopt
          image: cronledger:latest # your registry's
          args: [adopt, /ql/data, --yes, --accept-shell, --map-subscriptions, --json]
          env:
            - { name: CRONLEDGER_DB, value: "postgresql://migration@db.example/cron" }
            - { name: CRONLEDGER_SECRETS, value: "vault://secret/cronledger" }
            - { name: CRONLEDGER_HOME, value: /tmp/home }
            - { name: VAULT_ADDR, value: "https://vault.example:8200" }
            - { name: VAULT_CACERT, value: /etc/vault/ca.crt }
          envFrom:
            - secretRef: { name: cronledger-migration } # PGPASSWORD and VAULT_TOKEN
          resources:
            requests: { cpu: 250m, memory: 128Mi }
            limits: { memory: 256Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: panel, mountPath: /ql/data, readOnly: true }
            - { name: vault-ca, mountPath: /etc/vault, readOnly: true }
            - { name: scratch, mountPath: /tmp }
      volumes:
        - { name: panel, persistentVolumeClaim: { claimName: panel-data } }
        - { name: vault-ca, secret: { secretName: vault-ca } }
        - { name: scratch, emptyDir: {} }
