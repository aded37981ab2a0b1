from cohortd_server.cli.main import main

main()
