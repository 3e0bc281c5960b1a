rbacOnly: true
monitoring: {podMonitor: true}
