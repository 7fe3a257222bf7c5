apiVersion: v2
name: mpctensor
description: One organisation's mpctensor party, with a replica for each lane
version: 0.1.0
appVersion: 0.1.0
