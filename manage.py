#!/usr/bin/env python3
from ftsite.cli import main

if __name__ == "__main__":
    main()
