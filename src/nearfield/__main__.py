from nearfield.cli import main

main()
