description: The default, and central logging with Elasticsearch, Kibana and Fluent Bit.

addons:
  - name: logging
    namespace: berth-logging
    files: [addons/logging.yaml]
    values:
      elasticsearchName: elasticsearch
      elasticsearchImage: elasticsearch:8.17.0
      elasticsearchCpu: 250m
      elasticsearchMemory: 2Gi
      claim: elasticsearch-data
      storage: 20Gi
      storageClass: null
      kibanaName: kibana
      kibanaImage: kibana:8.17.0
      kibanaCpu: 100m
      kibanaMemory: 1Gi
      shipperName: berth-log-shipper
      shipperImage: fluent/fluent-bit:5.1
      shipperCpu: 50m
      shipperMemory: 128Mi
      indexPrefix: kubernetes
      retention: 14d # or null, to keep logs for ever
      runAsUser: 1000 # of Elasticsearch and Kibana; null on OpenShift
