// A Windows program that tells a test what it was given, and does what only a Windows program can.
// Its first argument names the job. Without a known one it describes its start in fields.
#include <stdio.h>
#include <windows.h>

#define IN_ GetStdHandle(STD_INPUT_HANDLE)
#define OUT_ GetStdHandle(STD_OUTPUT_HANDLE)
#define ERR_ GetStdHandle(STD_ERROR_HANDLE)

static char buffer[1 << 17];
static wchar_t own_path[4096];

static void put(HANDLE stream, const void *bytes, DWORD length) {
  DWORD written;
  if (!WriteFile(stream, bytes, length, &written, NULL)) ExitProcess(99);
}

static void say(const char *format, ...) {
  char line[256];
  va_list values;
  va_start(values, format);
  put(OUT_, line, vsnprintf(line, sizeof line, format, values));
  va_end(values);
}

// Fields end in a NUL, since they may hold anything else.
static void field(const char *name, const wchar_t *value) {
  say("%s ", name);
  put(OUT_, buffer, WideCharToMultiByte(CP_UTF8, 0, value, -1, buffer, sizeof buffer, NULL, NULL));
}

static DWORD take(void) {
  DWORD count;
  return ReadFile(IN_, buffer, sizeof buffer, &count, NULL) ? count : 0;
}

static void describe(int count, wchar_t **argv) {
  wchar_t cwd[4096];
  GetCurrentDirectoryW(4096, cwd);
  field("program", own_path);
  field("cwd", cwd);
  field("line", GetCommandLineW());
  for (int index = 0; index < count; index++) field("argv", argv[index]);
  for (wchar_t *entry = GetEnvironmentStringsW(); *entry; entry += wcslen(entry) + 1) field("env", entry);
  say("stdin ");
  for (DWORD length; (length = take());) put(OUT_, buffer, length);
}

// Starts a copy that shares our streams, and gives its handle.
static HANDLE start(const wchar_t *program, const wchar_t *job) {
  wchar_t line[64] = L"probe ";
  STARTUPINFOW startup = {.cb = sizeof startup, .dwFlags = STARTF_USESTDHANDLES};
  startup.hStdInput = IN_, startup.hStdOutput = OUT_, startup.hStdError = ERR_;
  PROCESS_INFORMATION started;
  if (!CreateProcessW(program, wcscat(line, job), NULL, NULL, TRUE, 0, NULL, NULL, &startup, &started)) ExitProcess(98);
  say("pid %lu\n", started.dwProcessId);
  return started.hProcess;
}

// Wine 8 attaches a program to a pseudo console, but leaves its standard handles empty.
static void open_console(DWORD stream, const wchar_t *name) {
  if (GetStdHandle(stream)) return;
  SetStdHandle(stream, CreateFileW(name, GENERIC_READ | GENERIC_WRITE, 3, NULL, OPEN_EXISTING, 0, NULL));
}

// A shell of sorts. It prints the console's size, and then on `j` runs job.exe, and on `q` ends.
static int converse(void) {
  open_console(STD_INPUT_HANDLE, L"CONIN$");
  open_console(STD_OUTPUT_HANDLE, L"CONOUT$");
  for (char key = 0; key != 'q'; key = take() ? buffer[0] : 0) {
    if (key == 'j') WaitForSingleObject(start(L"job.exe", L"sleep"), INFINITE);
    CONSOLE_SCREEN_BUFFER_INFO screen;
    if (!GetConsoleScreenBufferInfo(OUT_, &screen)) return 97;
    say("size=%dx%d.\r\n", screen.dwSize.X, screen.srWindow.Bottom - screen.srWindow.Top + 1);
  }
  say("goodbye.\r\n");
  return 7;
}

int wmain(int count, wchar_t **argv) {
  GetModuleFileNameW(NULL, own_path, 4096);
#define JOB(name) (count > 1 && wcscmp(argv[1], L##name) == 0)
#define NUMBER(index) wcstoul(argv[index], NULL, 0)
  if (JOB("exit")) {
    put(OUT_, "out", 3), put(OUT_, "", 0), put(ERR_, "err", 3), put(OUT_, "more", 4);
    ExitProcess(NUMBER(2));
  } else if (JOB("cat")) {
    for (DWORD length; (length = take());) put(OUT_, buffer, length);
  } else if (JOB("lines")) {
    for (unsigned long line = 0; line < NUMBER(2); line++) say("line-%lu\n", line);
  } else if (JOB("sleep")) {
    Sleep(120000);
  } else if (JOB("orphan")) {
    start(own_path, L"sleep");
  } else if (JOB("tree")) {
    // A child, and a grandchild whose parent has ended.
    say("pid %lu\n", GetCurrentProcessId());
    WaitForSingleObject(start(own_path, L"orphan"), INFINITE);
    start(own_path, L"sleep");
    say("ready\n");
    Sleep(120000);
  } else if (JOB("alive")) {
    for (int index = 2; index < count; index++) {
      HANDLE process = OpenProcess(SYNCHRONIZE, FALSE, NUMBER(index));
      if (process && WaitForSingleObject(process, 0) == WAIT_TIMEOUT) say("%lu\n", NUMBER(index));
    }
  } else if (JOB("kill")) {
    return !TerminateProcess(OpenProcess(PROCESS_TERMINATE, FALSE, NUMBER(2)), 1);
  } else if (JOB("attributes")) {
    if (count > 3 && !SetFileAttributesW(argv[2], NUMBER(3))) return 1;
    say("%lu", GetFileAttributesW(argv[2]));
  } else if (JOB("hold")) {
    if (CreateFileW(argv[2], GENERIC_READ, 0, NULL, OPEN_EXISTING, 0, NULL) == INVALID_HANDLE_VALUE) return 1;
    say("ready\n");
    take();
  } else if (JOB("console")) {
    return converse();
  } else if (JOB("var")) {
    // As `git var GIT_SHELL_PATH`, with the answer that lies beside this file.
    FILE *answer = _wfopen(wcscat(own_path, L".answer"), L"rb");
    if (!answer) return 1;
    put(OUT_, buffer, fread(buffer, 1, sizeof buffer, answer));
  } else {
    describe(count, argv);
  }
  return 0;
}
