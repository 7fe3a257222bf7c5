apiVersion: v2
name: mpctensor
description: One organisation's mpctensor party, with a replica for each lane
version: 0.3.0
appVersion: 0.3.0
