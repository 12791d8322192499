from neta.neo.entry import main

main()
