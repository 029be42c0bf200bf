method: stack
