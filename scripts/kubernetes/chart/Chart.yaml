apiVersion: v2
name: braid
description: A flight recorder for the .NET processes of every node
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
