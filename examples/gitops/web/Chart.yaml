apiVersion: v2
name: web
description: The application that the GitOps examples deploy
version: 1.0.0
