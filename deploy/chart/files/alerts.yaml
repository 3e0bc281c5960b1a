# A Prometheus rule file. It expects the scrape job to be named routepace; the
# chart puts its PodMonitor's job in that place.
groups:
  - name: routepace
    rules:
      - alert: RoutepaceNoActiveLeader
        expr: absent(running_managed_controllers{job="routepace", name="route"} == 1)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No replica is running the route controller.
          description: New Nodes get no routes. Existing routes go on working. A replica in a dry run does not count.
          runbook_url: https://github.com/routepace/routepace/blob/main/docs/troubleshooting.md#no-active-leader
      - alert: RoutepaceNodesWaitTooLong
        expr: routepace_longest_wait_seconds{job="routepace"} > 600
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: A Node has waited too long for its routes.
          description: A Node whose VM exists has had no route for {{ $value | humanizeDuration }}. Its NetworkUnavailable condition says why.
          runbook_url: https://github.com/routepace/routepace/blob/main/docs/troubleshooting.md#nodes-wait-too-long
      - alert: RoutepaceThrottled
        expr: sum without (class) (rate(routepace_calls_refused_total{job="routepace"}[5m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The cloud keeps refusing calls.
          description: The project's rate quota or its limit on operations is spent, so its other users may be refused too.
          runbook_url: https://github.com/routepace/routepace/blob/main/docs/troubleshooting.md#throttled
      # The two gauges exist only while the leader knows them. Once creates are
      # refused, the next alert takes over.
      - alert: RoutepaceRouteQuotaNearlyFull
        expr: |
          routepace_network_routes{job="routepace"} / routepace_network_route_limit{job="routepace"} >= 0.8
          unless ignoring (gate) routepace_gate_closed{job="routepace", gate="route_quota"} == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The network is running out of static routes.
          description: It holds {{ $value | humanizePercentage }} of the routes that its quota allows, and each new Node needs one. Raising the quota takes time, so ask now.
          runbook_url: https://github.com/routepace/routepace/blob/main/docs/troubleshooting.md#route-quota-nearly-full
      - alert: RoutepaceRouteQuotaFull
        expr: routepace_gate_closed{job="routepace", gate="route_quota"} == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The network can hold no more routes.
          description: New Nodes wait until the static route quota is raised or routes are deleted.
          runbook_url: https://github.com/routepace/routepace/blob/main/docs/troubleshooting.md#route-quota-full
      - alert: RoutepaceBrakeOn
        expr: routepace_brake_held{job="routepace"} > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The controller suspects that it serves the wrong cluster.
          description: The brake holds {{ $value }} {{ $labels.what }}. Check the cluster name, the kubeconfig and the network.
          runbook_url: https://github.com/routepace/routepace/blob/main/docs/troubleshooting.md#the-brake-is-on
      # A standby lists only once, so only the leader counts.
      - alert: RoutepaceNoGoodList
        expr: |
          time() - routepace_last_list_timestamp_seconds{job="routepace"} > 600
          and ignoring (manager, name) running_managed_controllers{job="routepace", name="route"} == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The leader cannot list routes.
          description: No list has worked for more than ten minutes, so a route that someone deletes is not restored.
          runbook_url: https://github.com/routepace/routepace/blob/main/docs/troubleshooting.md#no-good-list
      - alert: RoutepacePermissionDenied
        expr: |
          max without (gate) (routepace_gate_closed{job="routepace", gate=~"create_denied|delete_denied"}) == 1
          or sum without (class, result) (rate(routepace_cloud_calls_total{job="routepace", class="read", result=~"denied|no_access"}[5m])) > 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: The cloud denies the controller's calls.
          description: A permission or the credentials are missing, or the Compute Engine API is off. The log names the cause.
          runbook_url: https://github.com/routepace/routepace/blob/main/docs/troubleshooting.md#permission-denied
      - alert: RoutepaceSecondRouteController
        expr: increase(routepace_second_controller_routes_total{job="routepace"}[30m]) > 0
        labels:
          severity: warning
        annotations:
          summary: Another route controller is writing this cluster's routes.
          description: Set --configure-cloud-routes=false on every other cloud-controller-manager.
          runbook_url: https://github.com/routepace/routepace/blob/main/docs/troubleshooting.md#second-route-controller
