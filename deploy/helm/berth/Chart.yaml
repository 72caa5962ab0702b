apiVersion: v2
name: berth
description: Finds the Kubernetes cluster on which an application really fits, and holds the room for it
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">= 1.25.0-0"
