df -h .
