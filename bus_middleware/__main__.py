from bus_middleware.cli import main

main()
