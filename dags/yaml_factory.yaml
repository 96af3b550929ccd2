orders_summary:
  schedule: "@daily"
  tasks:
    count:
      command: tail -n +2 data/orders.csv | grep -c .
    regions:
      command: tail -n +2 data/orders.csv | cut -d, -f3 | sort -u | paste -sd, -
    done:
      command: echo Summed up {{ ds }}
      after: [count, regions]

disk_check:
  schedule: "@hourly"
  tasks:
    free_space:
      command: df -h . | tail -1
