/* Keeps Wine's desktop process alive. One that a test started would hold that test's stderr open.
 */
#include <windows.h>

int main(void) {
    GetDesktopWindow();
    Sleep(INFINITE);
}
