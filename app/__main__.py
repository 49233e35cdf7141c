from spangate.cli import main

main()
