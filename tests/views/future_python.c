// To the shim this looks like an interpreter whose layout it does not know.
const char* Py_GetVersion(void) { return "3.99.0 (main)"; }

int main(void) { return 0; }
