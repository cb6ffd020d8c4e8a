// Runs an exported model's self-test on the board, and prints the result.
// Put the model beside this sketch:  edgewarden export lorawan --to c --int8 -o .
#include "ew_lorawan.h"

void setup() {
  Serial.begin(115200);
  Serial.print(F("wrong answers: "));
  Serial.println(ew_lorawan_self_test());
  Serial.flush();
}

void loop() {}
