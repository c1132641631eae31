from keras_ssl.cli import main

main(prog_name="keras-ssl")
