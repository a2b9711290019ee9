# What .ci/run cannot do on Linux without the vendors' SDKs: the Gradle and Xcode builds, and Apple's Core ML runtime.
name: Apps

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  android:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/setup-java@v5
        with:
          distribution: temurin
          java-version: "17"
      - uses: gradle/actions/setup-gradle@v5
        with:
          gradle-version: "9.6.0"
      - run: pip install --no-cache-dir .
      - run: portion-export --target executorch --out exports
      - run: portion-bundle exports --app android --out build/android
      - run: gradle --project-dir build/android assembleDebug lintDebug
      - name: The app has ExecuTorch, and asks for no permission of Android's
        run: |
          apk=build/android/app/build/outputs/apk/debug/app-debug.apk
          unzip -l "$apk" lib/arm64-v8a/libexecutorch.so
          unzip -l "$apk" assets/model.pte
          permissions=$("$ANDROID_HOME/cmdline-tools/latest/bin/apkanalyzer" manifest permissions "$apk")
          [[ $permissions != *android.permission* ]]
      - uses: actions/upload-artifact@v5
        with:
          name: android-app
          path: build/android/app/build/outputs/apk/debug/app-debug.apk

  ios:
    runs-on: macos-15
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: pip install ".[dev]"
      - name: Core ML parity, on Apple's runtime
        run: |
          portion-export --target coreml --out exports
          jq --exit-status '.passed and (.runtime | startswith("Apple"))' exports/coreml/report.json
      - name: The Swift package, with the real decoder and model
        env:
          PORTION_EXPORTS: ${{ github.workspace }}/exports
        run: |
          portion-export --target onnx --precision fp32 --out exports
          pytest -n0 tests/apps/test_ios.py
      - run: portion-bundle exports --app ios --out build/ios
      - name: Build with Xcode
        run: |
          xcodebuild build -project build/ios/PortionDemo.xcodeproj -scheme PortionDemo -configuration Release \
            -destination "generic/platform=iOS" -derivedDataPath build/xcode CODE_SIGNING_ALLOWED=NO
          ls build/xcode/Build/Products/Release-iphoneos/PortionDemo.app/{model.mlmodelc,self_test.{json,jpg,bin}}
      - uses: actions/upload-artifact@v5
        if: ${{ !cancelled() }}
        with:
          name: coreml-report
          path: exports/coreml*/report.*
